from credibly.cli.main import main

main()
