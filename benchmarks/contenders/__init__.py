"""Each library behind one interface, from raw text. A module imports only its own library."""
