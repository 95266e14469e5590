"""What the compiler made of a kernel: resources, main loop, waits and bank conflicts."""
