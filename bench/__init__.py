"""graft against Lance, side by side. `python -m bench --help` lists the options."""
