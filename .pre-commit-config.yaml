# The hooks use the pinned tools of .work/venv: run `nox -s build` once first.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .work/venv/bin/python -m ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .work/venv/bin/python -m ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .work/venv/bin/python -m mypy
        language: system
        files: ^(scripts/|noxfile\.py$|pyproject\.toml$)
        pass_filenames: false
      - id: series
        name: the series matches patches/
        entry: .work/venv/bin/python -m coreml_workspace.cli.check_series
        language: system
        always_run: true # a deleted patch is no changed file
        pass_filenames: false
      # In a patch, whitespace is content.
      - id: trailing-whitespace
        name: no trailing whitespace
        entry: '[ \t]+$'
        language: pygrep
        types: [text]
        exclude: ^patches/
      - id: final-newline
        name: files end in a newline
        entry: '[^\n]\Z'
        args: [--multiline]
        language: pygrep
        types: [text]
        exclude: ^patches/
