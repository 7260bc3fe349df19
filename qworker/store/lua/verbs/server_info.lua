-- Reply: the text of INFO, which managed services allow where they block CONFIG.
return call('INFO', 'server', 'memory', 'persistence')
