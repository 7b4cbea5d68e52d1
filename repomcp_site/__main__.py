from repomcp_site.cli.main import main

main()
