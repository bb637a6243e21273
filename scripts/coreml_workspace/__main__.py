from coreml_workspace.cli import main

raise SystemExit(main())
