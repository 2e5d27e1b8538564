from cudaresolve.cli import program

program()
