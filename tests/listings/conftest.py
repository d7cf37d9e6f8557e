def pytest_addoption(parser):
    parser.addoption("--listings", help="a folder of published files' names, types and shapes")
