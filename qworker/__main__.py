from qworker.cli import main

main()
