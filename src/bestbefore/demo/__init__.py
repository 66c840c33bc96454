"""What `bestbefore demo` shows. All its content is made up, and nothing leaves the machine."""
