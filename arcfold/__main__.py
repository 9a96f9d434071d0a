from arcfold.cli import main

main()
