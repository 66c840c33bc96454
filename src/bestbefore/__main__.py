from bestbefore.cli import main

main()
