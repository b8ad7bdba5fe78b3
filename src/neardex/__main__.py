"""`python -m neardex`."""

from neardex.cli import main

if __name__ == "__main__":
    main()
