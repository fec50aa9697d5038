"""Reading and writing the project's files. A bad file raises ``InputError`` with its name and the cause."""
