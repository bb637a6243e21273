from coreml_reference.cli import main

raise SystemExit(main())
