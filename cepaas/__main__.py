"""`python -m cepaas` is the `cepaas` command."""

from cepaas.cli import main

if __name__ == "__main__":
    main()
