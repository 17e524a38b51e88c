class Stages:
    def __init__(self, listing, operations, constants, frozen):
        from tensorlet.runtime.operations import Interpreter

        self.run = Interpreter(operations, set(listing.outputs)).run

    def add_shortcut(self, *a):
        pass
