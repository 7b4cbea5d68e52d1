"""Types a prompt into ChatGPT, in a tab of the Chrome that the owner runs."""
