from fastlex.cli import main

main()
