"""Split device code: TheRock moves it out of each library, into an archive for each target."""
