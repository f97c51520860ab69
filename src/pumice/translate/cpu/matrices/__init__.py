"""Matrix instructions on the CPU: with AMX's tiles where the host has them, else with vectors."""
