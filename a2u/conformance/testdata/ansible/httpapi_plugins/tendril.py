"""Ansible's RESTCONF plugin with a client certificate, which older versions
of ansible.netcommon cannot present by themselves."""
import functools
import os

from ansible_collections.ansible.netcommon.plugins.httpapi import restconf

DOCUMENTATION = """
name: tendril
short_description: RESTCONF as the operator of the node in TENDRIL_STATE_DIR
description: RESTCONF with a client certificate.
options:
  root_path:
    description: The root of the API.
    default: /restconf
"""


class HttpApi(restconf.HttpApi):
    def __init__(self, connection):
        super().__init__(connection)
        file = functools.partial(os.path.join, os.environ["TENDRIL_STATE_DIR"])
        connection.send = functools.partial(
            connection.send, ca_path=file("ca.pem"), client_cert=file("operator.pem"), client_key=file("operator.key"))
