"""`python -m course_utils`, which is how `accelerate launch` starts the command."""

from course_utils.cli import main

main()
