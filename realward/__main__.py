from realward.cli import main

main()
