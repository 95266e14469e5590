"""From YAML to C++: load (config, hardware), plan, then render."""
