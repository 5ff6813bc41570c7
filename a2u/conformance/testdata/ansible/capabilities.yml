- hosts: all
  gather_facts: false
  vars:
    ansible_connection: ansible.netcommon.httpapi
    ansible_network_os: tendril
    ansible_httpapi_use_ssl: true
    ansible_httpapi_use_proxy: false
  tasks:
    - ansible.netcommon.restconf_get:
        path: /data/ietf-nma-a2u:a2u/agent-capabilities
        content: nonconfig
      register: capabilities
    - ansible.builtin.debug:
        msg: "{{ capabilities.response['ietf-nma-a2u:agent-capabilities']['agent-id'] }}"
