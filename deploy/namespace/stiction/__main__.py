"""`python -m stiction`."""

from stiction.controller.console.main import main

main(prog_name="stiction")
