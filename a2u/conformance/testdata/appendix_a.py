"""Appendix A of the A2U draft, over NETCONF: appendix_a.py PORT STATE-DIR"""
import sys

from lxml import etree
from ncclient import manager

A2U = "urn:ietf:params:xml:ns:yang:ietf-nma-a2u"
port, state_dir = sys.argv[1:]


def text(message, name):
    return etree.fromstring(message.encode()).findtext(f".//{{{A2U}}}{name}")


# The test's node listens on loopback, with a host key made a moment ago.
with manager.connect(host="127.0.0.1", port=port, username="operator", key_filename=state_dir + "/operator.key",
                     hostkey_verify=False, allow_agent=False, look_for_keys=False) as node:

    def get(selection):
        return node.get(("subtree", f'<a2u xmlns="{A2U}">{selection}</a2u>')).xml

    def call(name, content):
        return node.dispatch(etree.fromstring(f'<{name} xmlns="{A2U}">{content}</{name}>')).xml

    def wait_for(kind):
        while True:
            event = node.take_notification(timeout=30).notification_xml
            if text(event, "notification-type") == kind:
                print(kind)
                return event

    print(text(get("<agent-capabilities/>"), "agent-id"))  # steps 1 and 2

    reply = call("submit-intent", "<intent><mode>natural-language</mode><natural-language>"
                 "<text>fix connectivity from r1 to 10.0.0.2</text></natural-language></intent>")  # 3 and 4
    task = text(reply, "task-id")

    node.create_subscription(  # 5 and 6
        filter=("subtree", f'<a2u-task-notification xmlns="{A2U}"><task-id>{task}</task-id></a2u-task-notification>'),
        start_time=text(reply, "created-at"))
    wait_for("plan-generated")  # 7
    confirmation = text(wait_for("confirmation-required"), "confirmation-id")  # 8
    key = f"<confirmation-id>{confirmation}</confirmation-id>"

    print(text(get(f"<confirmation>{key}</confirmation>"), "status"))  # 9 and 10
    print(text(call("resolve-confirmation", key + "<action>approve</action>"), "task-state"))  # 11 and 12
    wait_for("step-completed")  # 13
    wait_for("task-completed")  # 14
    print(text(get(f"<task><task-id>{task}</task-id></task>"), "state"))  # 15 and 16
