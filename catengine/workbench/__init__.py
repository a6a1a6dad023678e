"""The workbench: pages on this computer that run the commands, for people who use no terminal."""
