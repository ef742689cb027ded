from aptos.cli import main

main()
