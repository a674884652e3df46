from stream_harness.cli.main import main

main()
