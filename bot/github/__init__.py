"""The GitHub App's client, and the pull requests and checks that it keeps."""
