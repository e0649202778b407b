import { changedFiles, report } from 'donegate';

const exclusions = process.env.DONEGATE_PARAM_ALLOWED.split(' ').map((pattern) => `!${pattern}`);
for (const path of changedFiles(exclusions)) report('this path may not change', { path });
