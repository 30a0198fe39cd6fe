from ecoaccel.cli import main

main(prog_name="ecoaccel")
