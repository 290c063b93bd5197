// usage: ci-summary.mjs REPORT FAILED_CHECKS TEST_EXIT_CODE
import { existsSync, readFileSync } from 'node:fs';

const [file, failedChecks, exitCode] = process.argv.slice(2);
const report = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
const { numPassedTests = 0, numFailedTests = 0, numPendingTests = 0 } = report;

// A file that does not load, or an unhandled error, fails the run without failing a test.
const failed = Number(failedChecks) + Math.max(numFailedTests, exitCode === '0' ? 0 : 1);
console.log(`${numPassedTests} passed, ${failed} failed${numPendingTests ? `, ${numPendingTests} skipped` : ''}`);
process.exitCode = failed > 0 || numPassedTests === 0 ? 1 : 0;
