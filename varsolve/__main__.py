from varsolve.cli import main

raise SystemExit(main())
