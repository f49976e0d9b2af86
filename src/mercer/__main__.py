from mercer.cli import run

run()
