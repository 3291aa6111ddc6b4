from worldwright.cli import main

raise SystemExit(main())
