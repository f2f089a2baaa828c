"""The web console. It reaches the server only through the API, as its user, so it can do nothing that they could not.

`entrance` faces strangers and loads no NiceGUI. The rest is loaded when somebody has signed in.
"""
