"""Users' tables, in whatever form they were saved, as rows of named cells."""
