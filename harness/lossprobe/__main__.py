from lossprobe.cli import main

main()
