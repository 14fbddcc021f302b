from esstack.cli import main

main(prog_name="esstack")
