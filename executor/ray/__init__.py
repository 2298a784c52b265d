"""Workers in other processes and on other machines. Only this package needs Ray."""
