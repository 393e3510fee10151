"""The routes: each checks a request, stores or queues it, and answers."""
