// Does with E2B's official SDK what Paddock does, against whatever E2B_API_URL names.
import assert from 'node:assert/strict'

// Its module build loads on Node 18, which Debian 12 and Ubuntu 24.04 have; its CommonJS build does not.
const { Sandbox, AuthenticationError, CommandExitError } = await import(`${process.argv[2]}/node_modules/e2b/dist/index.mjs`)
assert.ok(process.env.E2B_API_URL && process.env.E2B_SANDBOX_URL, 'never run this against the hosted service')

await assert.rejects(Sandbox.create('base', { apiKey: `e2b_${'f'.repeat(40)}` }), AuthenticationError)
await assert.rejects(Sandbox.create('absent'), /not found/)

const sandbox = await Sandbox.create('base', { timeoutMs: 60_000, metadata: { 'made-by': 'the SDK' } })
await sandbox.files.write('/var/tmp/new/file', 'héllo')
const { stdout, stderr, exitCode } = await sandbox.commands.run('cat /var/tmp/new/file; printf "$WORD" >&2', { envs: { WORD: 'wörld' } })
assert.deepEqual([stdout, stderr, exitCode], ['héllo', 'wörld', 0])
await assert.rejects(sandbox.commands.run('exit 75'), (e) => e instanceof CommandExitError && e.exitCode === 75)
await sandbox.setTimeout(120_000)

const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 60_000 })
assert.equal((await again.commands.run('cat /var/tmp/new/file')).stdout, 'héllo')

assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
assert.equal(await Sandbox.kill(sandbox.sandboxId), false)
await assert.rejects(Sandbox.connect(sandbox.sandboxId), /not found/)
await assert.rejects(again.commands.run('true'))
console.log('the SDK is content')
