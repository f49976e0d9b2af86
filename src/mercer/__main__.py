from mercer.cli import main

main(prog_name="mercer")
