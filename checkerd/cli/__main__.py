from checkerd.cli.main import main

main()
