from vertree.cli import main

main()
