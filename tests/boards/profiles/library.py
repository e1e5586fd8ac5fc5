class Connection:
    def __init__(self, port):
        import makers_library

        self.device = makers_library.open(port)

    def set(self, pattern):
        self.device.write(pattern.tolist())

    def get(self):
        return self.device.read()

    def close(self):
        self.device.close()
