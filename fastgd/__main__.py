"""`python -m fastgd`."""

from fastgd._cli import program

program()
