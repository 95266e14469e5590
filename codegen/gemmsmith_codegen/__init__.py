"""The kernel generator: read the YAML (config), choose each kernel (plan), write its C++ (emit)."""
