from wcirs_app.cli import main

main()
