# The real server that the tests of `[[service]]` start.
apt_install postgresql
